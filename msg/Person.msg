uint32 track
geometry_msgs/Point center            # Of the person's box, along the axes of the cloud's frame, in metres
geometry_msgs/Vector3 size
float32 confidence                    # The detector's, from 0 to 1
geometry_msgs/Point position          # That centre, in People.fixed_frame
geometry_msgs/Vector3 velocity        # Along that frame's axes, in metres a second
